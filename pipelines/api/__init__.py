"""The functions of `pixelroll.pipelines`. Each has one module, with its options, its result and the function itself.

`options.py` has the means to declare an option, and `shared.py` the options that several functions take. A function's
signature, its docstring, its command's flags and the keys of its recipe files all come from those declarations.
"""
