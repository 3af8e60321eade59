"""Sending no faster than the link carries, so that a slow link is not taken for a dead one.

gRPC finds a dead or frozen peer by a ping, which waits behind every byte written before it. On a slow link,
one large message holds a ping for longer than its timeout, and fills the queue that the site's other
connections share. So a large message goes in parts, and only about a second's worth is ever unconfirmed.
"""
