"""The CEL selectors of device classes and requests. Only a cluster with DRA imports this.

A function that cannot be sure of Go's answer raises ValueError. CEL passes over an error only where
the rest of the expression decides the result, so a doubt never becomes a wrong verdict.
"""
