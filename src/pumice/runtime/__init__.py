"""ROCm's user-mode layers in Python, from the bottom up.

the thunk        nodes, topology, thunk
the HSA runtime  memory, signal, queue, loader, packets, hostcall, printf, context
the API          timeline(s), stream, array, signature, arguments, kernel, module, device
"""
