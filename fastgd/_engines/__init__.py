"""The ways to run a descent, and the choice between them."""
