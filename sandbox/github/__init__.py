"""A simulator of GitHub's Actions service.

`model`, `queue`, `jobs`, `scope` and `core` are the domain: no I/O, threads or wall clock.
`auth`, `wire` and `api` add tokens and JSON, still without I/O. `server` and `simulator` put it on a port.
"""
