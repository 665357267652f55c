"""Have a worker write down its fatal signal and its native stack as it dies. This runs in the worker, on Linux.

Without a compiler, a handler that takes the stack has to be Python, which is not safe in a signal handler: after a
crash inside malloc it may block, or crash in turn. So faulthandler, which is safe, goes first and records the signal.
The parent takes the signal from that record, and kills a worker that lingers after it.
"""

import ctypes
import faulthandler
import os
import signal
import threading

_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
# The handler's own frames, and those of abort, take about twenty of these.
_DEPTH = 64
# Words of x86-64's ucontext_t. Its kernel passes one to every handler, even without SA_SIGINFO.
_STACK_POINTER, _INSTRUCTION_POINTER, _FAULT_ADDRESS = 20, 21, 27
_Words = ctypes.POINTER(ctypes.c_size_t)
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, _Words)
# libc holds only the address of a handler.
_installed: list[object] = []


def leave_last_words(signal_file: int, stack_file: int) -> None:
    """The arguments are descriptors. Nothing is done without glibc's `backtrace`, or under a sanitizer's handlers."""
    libc = ctypes.CDLL(None)
    faulthandler.disable()
    if not hasattr(libc, "backtrace") or any(_has_handler(libc, each) for each in _FATAL):
        return
    set_handler, resend, take_stack, write_stack = libc.signal, libc["raise"], libc.backtrace, libc.backtrace_symbols_fd
    set_handler.argtypes, set_handler.restype = (ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p
    stack, first_thread = (ctypes.c_size_t * _DEPTH)(), threading.RLock()
    knows_context = os.uname().machine == "x86_64" and ctypes.sizeof(ctypes.c_void_p) == 8
    # The first call loads the unwinder, which allocates.
    take_stack(stack, _DEPTH)

    def on_signal(number: int, _: int, context: "ctypes._Pointer[ctypes.c_size_t]") -> None:
        # Compute threads crash together. The others wait here for the end.
        first_thread.acquire()
        try:
            stopped_at = _undo_wild_call(context) if knows_context else None
            depth = take_stack(stack, _DEPTH)
            for index in range(depth):
                # After a call that never returns, the return address may be in the next function.
                if stack[index] != stopped_at:
                    stack[index] -= 1
            write_stack(stack, depth, stack_file)
        finally:
            set_handler(number, None)
            resend(number)

    handler = _Handler(on_signal)
    _installed.append(handler)
    for number in _FATAL:
        set_handler(number, handler)
    faulthandler.enable(signal_file, all_threads=False)
    for number in _FATAL:
        # faulthandler passes a signal on by raising it again. `signal` has it blocked until faulthandler returns, so
        # that our handler is given the registers of the crash itself.
        set_handler(number, set_handler(number, None))


def _has_handler(libc: ctypes.CDLL, number: int) -> bool:
    # Room for any struct sigaction, which starts with the handler.
    action = (ctypes.c_size_t * 64)()
    libc.sigaction(number, None, action)
    return action[0] not in (signal.SIG_DFL, signal.SIG_IGN)


def _undo_wild_call(context: "ctypes._Pointer[ctypes.c_size_t]") -> int:
    """Where the thread stopped. No unwinder gets past a call of a null pointer, so that is put back in its caller."""
    if context[_INSTRUCTION_POINTER] == context[_FAULT_ADDRESS]:
        context[_INSTRUCTION_POINTER] = ctypes.c_size_t.from_address(context[_STACK_POINTER]).value - 1
        context[_STACK_POINTER] += 8
    return int(context[_INSTRUCTION_POINTER])
