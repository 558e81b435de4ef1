"""Support vector machines and convex quadratic programs."""
