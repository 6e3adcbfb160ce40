"""What pycaffe has beyond nets and solvers."""
