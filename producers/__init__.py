"""What writes out: the transactional publisher, replay, the simulator and the file writers."""
