domain: plans
attributes:
  key: {header: x-api-key}
  org: {parent_of: key, table: keys}
limits:
  - {name: burst, when: {org: {table: orgs, group: pro}}, per: org, rate: 50/second, burst: 100}
  - {name: burst, per: org, rate: 10/minute, burst: 5}
  - {name: month, when: {org: {table: orgs, group: pro}}, per: org, rate: 1000000/month}
  - {name: month, per: org, rate: 1000/month}
