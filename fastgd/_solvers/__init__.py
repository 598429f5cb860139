"""The methods of descent, a file each, and the proof of convergence that they share."""
