"""Running a job on this machine: on real agents, or in the simulator."""
