"""What is compiled besides the catalogue, and what is expected of each kernel."""
