dnl Finds the MPIs to build for.
