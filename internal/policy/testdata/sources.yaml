- id: adt
  secrets: [whsec_dHdlbnR5LWZvdXIgYnl0ZXMgb2YgdGV4dA==, "${TEST_SIGNING_SECRET}"]
  attributes: {org: north}
