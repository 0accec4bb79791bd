"""The public call: its arguments, modes and subclasses, and the decorators that declare one."""
