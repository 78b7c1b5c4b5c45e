"""An owner's side of each kind of job in core/protocols/jobs/."""
