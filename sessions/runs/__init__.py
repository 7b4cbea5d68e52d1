"""The authority and the record of a job that `go` hands to another model."""
