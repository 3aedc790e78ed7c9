# Fails when a file system is nearly full.
vars:
  paths: {type: "array[string]", default: [/, /var, /tmp], visibility: public}
  most_percent: {type: number, default: 90, visibility: public}

steps:
  check:
    conditions:
      - shell: df -P -- "$DIRECTORY" | awk 'NR == 2 { print $(NF - 1) + 0 }'
        env: {DIRECTORY: "{{*paths}}"}
        log: "{{*paths}} is {{ @result }}% full"
        expect:
          - {op: "*<=", value: "{{ most_percent }}", message: a file system is nearly full}
        attempts: {max: 1}

config:
  description: No file system is nearly full
  tags: [host]
  schedule: "*/5 * * * *"
  timeout: 1m
