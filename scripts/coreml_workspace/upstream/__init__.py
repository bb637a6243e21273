"""Gets upstream's source and native libraries, from a release or from the submodule."""
