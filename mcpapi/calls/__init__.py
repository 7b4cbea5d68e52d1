"""What every call is made of: arguments, results, pages, threads and wake-ups."""
