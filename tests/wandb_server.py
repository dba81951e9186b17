"""A fake wandb server on loopback, which responds to the client's GraphQL operations and stores run histories."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # The merged fields of all upserts, by run ID.
        self.runs = {}
        # The lines of each streamed file, by (run ID, file name).
        self.files = {}
        self.accepts_uploads = True
        # The response to the next heartbeat of a sweep agent.
        self.agent_commands = []
        self.sweep_config = ""
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def get_history(self, run_id):
        return [json.loads(line) for line in self.files.get((run_id, "wandb-history.jsonl"), [])]

    def handle_graphql(self, operation, variables):
        if operation == "UpsertBucket":
            name = variables.get("name") or variables["id"]
            run = self.runs.setdefault(name, {})
            run |= {key: value for key, value in variables.items() if value is not None}
            project = {"id": "p", "name": run.get("project"), "entity": {"id": "e", "name": run.get("entity") or "me"}}
            bucket = {"id": name, "name": name, "displayName": run.get("displayName"), "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if operation == "CreateAgent":
            return {"createAgent": {"agent": {"id": "a"}}}
        if operation == "Heartbeat":
            commands = self.agent_commands
            self.agent_commands = []
            return {"agentHeartbeat": {"agent": {"id": "a"}, "commands": json.dumps(commands)}}
        if operation == "SweepWithRuns":
            sweep = {"id": "s", "name": "s", "state": "RUNNING", "config": self.sweep_config, "runs": {"edges": []}}
            return {"project": {"sweep": sweep}}
        if operation == "RunResumeStatus":
            bucket = self._get_resume_status(variables["name"])
            return {"model": {"id": "p", "name": variables["project"], "bucket": bucket}}
        if operation == "CreateRunFiles":
            files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
        return {"viewer": {"id": "u", "entity": "me", "username": "me", "flags": "{}"}, "serverInfo": {"features": []}}

    def _get_resume_status(self, run_id):
        if run_id not in self.runs:
            return None
        history = self.files.get((run_id, "wandb-history.jsonl"), [])
        summaries = self.files.get((run_id, "wandb-summary.json")) or ["{}"]
        return {
            "id": run_id,
            "name": run_id,
            "config": "{}",
            "wandbConfig": '{"t": 1}',
            "tags": [],
            "historyLineCount": len(history),
            "logLineCount": 0,
            "eventsLineCount": 0,
            "historyTail": json.dumps(history[-1:]),
            "eventsTail": "[]",
            "summaryMetrics": summaries[-1],
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        status = 200
        reply = {}
        if self.path.endswith("/graphql"):
            request = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])
            reply = {"data": self.server.handle_graphql(operation and operation[1], request.get("variables"))}
        elif not self.server.accepts_uploads:
            status = 503
        elif self.path.endswith("/file_stream"):
            for name, chunk in json.loads(body).get("files", {}).items():
                lines = self.server.files.setdefault((self.path.split("/")[-2], name), [])
                lines[chunk["offset"] :] = chunk["content"]
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST  # noqa: N815

    def log_message(self, *_):
        pass
