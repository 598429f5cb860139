"""Many runs on one data set: their grid, their cohorts, and the threads that they share."""
