"""Models on a few inducing inputs, whose passes over the rows take constant memory."""
