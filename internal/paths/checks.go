package paths

// CanaryLock is held by the one `paddock check` whose canaries are attached.
const CanaryLock = Run + "/.canary.lock"
