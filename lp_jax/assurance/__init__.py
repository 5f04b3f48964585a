"""What a defender can learn about its own labels."""
