"""What keeps a standing agent free, whatever a job does to its process.

No thread can stop another that sleeps, blocks or holds the GIL, and a process cannot outlive its own crash.
So `gradmesh agent` is a light `parent`, which runs the real agent as its child and replaces it when it must.
The child reports over a `lifeline`. While it is silent, a `lookout` asks the orchestrator whether its job is
still wanted, so that a long step is never taken for a stuck one.
"""
