"""The functionals of [G], evaluated at a set or a soft classifier that the user gives."""
