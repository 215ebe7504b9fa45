"""Problem files, data files, and writing files safely."""
