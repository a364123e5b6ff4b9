job: bad
steps:
  - name: pick
    sql: SELECT @x
    colour: red
