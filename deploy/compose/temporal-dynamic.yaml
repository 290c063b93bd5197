frontend.enableServerVersionCheck: [{ value: false }]
# Saves a round trip for each activity.
system.enableActivityEagerExecution: [{ value: true }]
# Slipway's API reads by listing workflows, and the default allows ten such calls a second.
frontend.namespaceRPS.visibility: [{ value: 200 }]
