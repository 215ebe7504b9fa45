"""Users' tables: from a text file or a data frame to columns of numbers and labels."""
