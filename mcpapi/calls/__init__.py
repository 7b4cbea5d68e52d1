"""What all tool calls share: arguments, results, pagination, threads and wake-ups."""
