export IS_SANDBOX=1
