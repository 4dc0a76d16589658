"""What an error is, which kind it is, and how errors add up. Nothing here is compiled."""
