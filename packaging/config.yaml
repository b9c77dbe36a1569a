# The settings of lite's service: every flag of `lite server` is a key.
# After a change, run `lite install` (with --user, for a user's service). It
# checks the settings, opens the service's sandbox to their paths, and restarts.
