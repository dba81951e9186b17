type: default
body: timed_body.TimedBody
observables: exclude_inherited
