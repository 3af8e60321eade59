"""A service's HTTP side: probes, pages and Prometheus series."""
