"""The front end: it walks a function's syntax once for given types, inferring the rest and writing LLVM's text."""
