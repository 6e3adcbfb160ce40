"""Running Python 2 code, which is translated in memory.

`syntax` respells it as Python 3. `meaning` then routes whatever Python 3 does differently through
`operations`, which can see the values. `namespace` has its built-in names, and `library` its
standard modules. `importing` picks the files.
"""
