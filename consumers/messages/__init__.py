"""What the messages on the readings and weather topics hold, and how they are decoded."""
