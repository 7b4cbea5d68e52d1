"""Plans, authorizes and records the jobs that `go` hands to another model."""
