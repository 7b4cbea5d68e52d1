"""Files, locks, helper programs, and messages between our own processes."""
