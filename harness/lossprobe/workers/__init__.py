"""Worker processes, which keep a candidate's crash, hang or changed state out of the run."""
