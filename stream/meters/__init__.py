"""What is kept for each meter, and the store that holds it."""
