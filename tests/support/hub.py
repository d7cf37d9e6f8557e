"""A Hugging Face Hub on the loopback interface, with a storage host of another name.

It is strict: a request that breaks the protocol is refused and recorded as a violation, which fails
the test. test_hub_server.py proves it by running huggingface_hub against it.
"""

import base64
import fnmatch
import hashlib
import itertools
import json
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

import yaml

from support.loopback import Refusal, Reply, Server, require

TOKEN = "hf_TheSecretOfAda"
STRANGER = "hf_TheSecretOfBob"
ACCOUNTS = {TOKEN: "ada", STRANGER: "bob"}
LFS_JSON = "application/vnd.git-lfs+json"
LFS_ENDINGS = (".safetensors", ".bin", ".gguf", ".onnx", ".pt")
LICENSES = {"apache-2.0", "mit", "openrail++", "other"}
REPO = r"(?P<repo>[\w.-]+/[\w.-]+)"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def blob_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def error(status, message, code=None):
    headers = {"X-Error-Message": message, **({"X-Error-Code": code} if code else {})}
    return Refusal(Reply.json({"error": message}, status, headers))


@dataclass
class File:
    data: bytes
    is_lfs: bool

    def __post_init__(self):
        self.oid = sha256(self.data) if self.is_lfs else blob_id(self.data)


@dataclass
class Repository:
    name: str
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)

    def commit(self, files, branch="main", message=""):
        """A path whose file is None is deleted."""
        sha = blob_id(f"{self.name} {len(self.commits)}".encode())
        merged = self.commits.get(self.refs.get(branch), {}) | files
        self.commits[sha] = {path: file for path, file in merged.items() if file}
        self.refs[branch] = sha
        self.messages.append(message)
        return sha

    def resolve(self, revision):
        sha = self.refs.get(unquote(revision), revision)
        if sha not in self.commits:
            raise error(404, "Invalid rev id", "RevisionNotFound")
        return sha

    def contents(self, revision="main"):
        return {path: file.data for path, file in self.commits[self.resolve(revision)].items()}


class Hub(Server):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.repositories = {}
        self.objects = {}
        self.page_length = 1000
        self.part_bytes = 1 << 20
        self.honours_ranges = True
        self.links = set()
        self.parts = {}
        self.serial = itertools.count()
        api = f"/api/models/{REPO}"
        self.routes = [
            ("GET", "/api/whoami-v2", self.whoami),
            ("POST", "/api/repos/create", self.create),
            ("POST", "/api/validate-yaml", self.validate),
            ("GET", api + "(/revision/(?P<revision>[^/]+))?", self.describe),
            ("GET", api + "/tree/(?P<revision>[^/]+)", self.tree),
            ("POST", api + "/branch/(?P<revision>[^/]+)", self.branch),
            ("POST", api + "/preupload/(?P<revision>[^/]+)", self.preupload),
            ("POST", api + "/commit/(?P<revision>[^/]+)", self.commit),
            ("POST", f"/{REPO}.git/info/lfs/objects/batch", self.batch),
            ("POST", f"/{REPO}.git/info/lfs/objects/verify", self.verify),
            ("POST", "/api/complete_multipart/(?P<oid>\\w+)", self.complete),
            ("GET|HEAD", f"/{REPO}/resolve/(?P<revision>[^/]+)/(?P<path>.+)", self.resolve),
            ("GET", "/storage/(?P<oid>\\w+)", self.download),
            ("PUT", "/storage/(?P<oid>\\w+)(/(?P<part>\\d+))?", self.upload),
        ]

    def add(self, name, contents, branch="main", **settings):
        repository = self.repositories.setdefault(name, Repository(name, **settings))
        files = {path: File(data, path.endswith(LFS_ENDINGS)) for path, data in contents.items()}
        self.objects |= {file.oid: file.data for file in files.values() if file.is_lfs}
        repository.commit(files, branch)
        return repository

    # Accounts and rights

    def account(self, request):
        header = request.headers.get("Authorization")
        if header and header.removeprefix("Bearer ") not in ACCOUNTS:
            raise error(401, "Invalid credentials in Authorization header")
        return header and ACCOUNTS[header.removeprefix("Bearer ")]

    def owns(self, request):
        return self.account(request) == request.match["repo"].split("/")[0]

    def readable(self, request):
        repository = self.repositories.get(request.match["repo"])
        if not repository or (repository.private and not self.owns(request)):
            raise error(404 if self.account(request) else 401, "Not found", "RepoNotFound")
        self.account(request)
        return repository

    def writable(self, request):
        require(self.account(request), "writing takes a token")
        if not self.owns(request):
            raise error(403, "You may not write here")
        return self.readable(request)

    def signed(self, path, origin=None):
        self.links.add(signature := f"SIGNATURE{next(self.serial)}")
        return f"{origin or self.other_origin}{path}?signature={signature}"

    def check_link(self, request):
        require("Authorization" not in request.headers, "the token was sent with a signed link")
        if (signature := request.query.get("signature")) not in self.links:
            body = "<Error><Code>AccessDenied</Code><Message>Request has expired</Message>"
            raise Refusal(Reply(403, f"{body}<Signed>{signature}</Signed></Error>".encode()))

    def whoami(self, request):
        return Reply.json({"name": self.account(request), "orgs": [], "auth": {}})

    # Reading

    def describe(self, request):
        repository = self.readable(request)
        sha = repository.resolve(request.match["revision"] or "main")
        readme = repository.contents(sha).get("README.md", b"").decode()
        return Reply.json(
            {
                "id": repository.name,
                "sha": sha,
                "private": repository.private,
                "cardData": front_matter(readme),
            }
        )

    def tree(self, request):
        repository = self.readable(request)
        require(request.query.get("recursive", "").lower() == "true", "only whole listings")
        hidden = repository.gated and not self.owns(request)
        entries = []
        for path, file in repository.commits[repository.resolve(request.match["revision"])].items():
            size = len(file.data)
            entries.append({"type": "file", "path": path, "size": size, "oid": file.oid})
            if file.is_lfs:
                lfs = {"oid": "*" * 64 if hidden else file.oid, "size": size, "pointerSize": 130}
                entries[-1] |= {"oid": blob_id(file.oid.encode()), "lfs": lfs}
            if "/" in path:
                entries.append({"type": "directory", "path": path.split("/")[0], "oid": "0" * 40})
        start = int(request.query.get("cursor", 0))
        end = start + self.page_length
        link = f'<{self.origin}{request.path}?recursive=true&cursor={end}>; rel="next"'
        return Reply.json(entries[start:end], headers={"Link": link} if end < len(entries) else {})

    def resolve(self, request):
        repository = self.readable(request)
        if repository.gated and not self.owns(request):
            raise error(403 if self.account(request) else 401, "Restricted", "GatedRepo")
        sha = repository.resolve(request.match["revision"])
        file = repository.commits[sha].get(unquote(request.match["path"]))
        if not file:
            raise error(404, "Entry not found", "EntryNotFound")
        headers = {"X-Repo-Commit": sha, "ETag": f'"{file.oid}"'}
        if file.is_lfs:
            linked = {"X-Linked-Etag": f'"{file.oid}"', "X-Linked-Size": len(file.data)}
            location = self.signed(f"/storage/{file.oid}")
            return Reply(302, b"Found", headers | linked | {"Location": location})
        if "cached" not in request.query:
            return Reply(307, b"Moved", headers | {"Location": f"{request.path}?cached=1"})
        return self.part_of(file.data, request, headers)

    def download(self, request):
        self.check_link(request)
        return self.part_of(self.objects[request.match["oid"]], request, {"ETag": '"another"'})

    def part_of(self, data, request, headers):
        if "Range" not in request.headers or not self.honours_ranges:
            return Reply(200, data, headers)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers["Range"])
        first, last = int(wanted[1]), int(wanted[2] or len(data) - 1)
        require(first <= last < len(data), "a range outside the file")
        extent = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return Reply(206, data[first : last + 1], headers | extent)

    # Writing

    def create(self, request):
        wish = request.json({"name", "organization"}, {"visibility", "type"})
        require("/" not in wish["name"], "the name holds its owner")
        owner = wish["organization"] or self.account(request)
        if owner != self.account(request):
            raise error(403, "You may not create a model under this namespace")
        name = f"{owner}/{wish['name']}"
        if name in self.repositories:
            return Reply.json({"error": "It exists", "url": f"{self.origin}/{name}"}, 409)
        self.add(name, {".gitattributes": b""}, private=wish.get("visibility") == "private")
        return Reply.json({"url": f"{self.origin}/{name}"})

    def branch(self, request):
        repository = self.writable(request)
        if (name := unquote(request.match["revision"])) in repository.refs:
            raise error(409, "It exists")
        repository.refs[name] = repository.refs["main"]
        return Reply.json({})

    def validate(self, request):
        data = front_matter(request.json({"content", "repoType"})["content"])
        if data.get("license", "mit") not in LICENSES:
            return Reply.json({"errors": [{"message": '"license" must be one of...'}]}, 400)
        return Reply.json({"errors": [], "warnings": []})

    def preupload(self, request):
        repository = self.writable(request)
        present = repository.commits[repository.resolve(request.match["revision"])]
        question = request.json({"files"}, {"gitIgnore", "supportsXetUploadMode"})
        require(0 < len(question["files"]) <= 256, "too many files, or none")
        ignored = question.get("gitIgnore", "").split()
        answers = []
        for file in question["files"]:
            path = file["path"]
            require(len(base64.b64decode(file["sample"])) == min(file["size"], 512), "the sample")
            answers.append(
                {
                    "path": path,
                    "uploadMode": "lfs" if path.endswith(LFS_ENDINGS) else "regular",
                    "shouldIgnore": any(fnmatch.fnmatch(path, glob) for glob in ignored),
                    **({"oid": present[path].oid} if path in present else {}),
                }
            )
        return Reply.json({"files": answers})

    def batch(self, request):
        self.writable(request)
        require(request.headers["Accept"] == LFS_JSON, "LFS has its own media type")
        question = request.json(
            {"operation", "transfers", "objects", "hash_algo"}, {"ref"}, LFS_JSON
        )
        require(question["transfers"] == ["basic", "multipart"], "the transfers")
        require(0 < len(question["objects"]) <= 256, "too many objects, or none")
        verify = {"href": self.origin + request.path.replace("batch", "verify")}
        for each in question["objects"]:
            require(each["size"] > 0, "an empty file cannot go to storage")
            if each["oid"] not in self.objects:
                each["actions"] = {"upload": self.upload_action(**each), "verify": verify}
        return Reply.json({"objects": question["objects"]})

    def upload_action(self, oid, size):
        if size <= self.part_bytes:
            return {"href": self.signed(f"/storage/{oid}")}
        numbers = range(1, -(-size // self.part_bytes) + 1)
        links = {str(number): self.signed(f"/storage/{oid}/{number}") for number in numbers}
        return {
            "href": self.signed(f"/api/complete_multipart/{oid}", self.origin),
            "header": {"chunk_size": str(self.part_bytes), **links},
        }

    def store(self, oid, data):
        if sha256(data) != oid:
            raise Refusal(Reply(400, b"<Error><Code>BadDigest</Code></Error>"))
        self.objects[oid] = data

    def upload(self, request):
        self.check_link(request)
        etag = f'"{blob_id(request.body)}"'
        if request.match["part"]:
            self.parts[request.match["oid"], int(request.match["part"]), etag] = request.body
        else:
            self.store(request.match["oid"], request.body)
        return Reply(200, b"", {"ETag": etag})

    def complete(self, request):
        self.check_link(request)
        parts = request.json({"oid", "parts"}, media_type=LFS_JSON)["parts"]
        keys = [(request.match["oid"], part["partNumber"], part["etag"]) for part in parts]
        require(all(key in self.parts for key in keys), "a part that was not sent")
        self.store(request.match["oid"], b"".join(self.parts[key] for key in keys))
        return Reply.json({})

    def verify(self, request):
        self.writable(request)
        claim = request.json({"oid", "size"})
        require(len(self.objects.get(claim["oid"], b"")) == claim["size"], "it was not sent")
        return Reply.json({})

    def commit(self, request):
        repository = self.writable(request)
        require(request.headers["Content-Type"] == "application/x-ndjson", "the media type")
        header, *lines = map(json.loads, request.body.splitlines())
        require(header["key"] == "header" and header["value"]["summary"], "the header")
        require(lines, "an empty commit")
        head = repository.resolve(request.match["revision"])
        if header["value"].get("parentCommit", head) != head:
            raise error(412, "A commit has happened since")
        files = {line["value"]["path"]: self.file_in(**line) for line in lines}
        require(len(files) == len(lines), "a path occurs twice")
        deleted = {path for path, file in files.items() if not file}
        require(deleted <= set(repository.commits[head]), "a file to delete is not there")
        branch = unquote(request.match["revision"])
        sha = repository.commit(files, branch, header["value"]["summary"])
        url = f"{self.origin}/{quote(repository.name)}/commit/{sha}"
        return Reply.json({"commitOid": sha, "commitUrl": url})

    def file_in(self, key, value):
        require(not {"..", ".git", ".cache", ""} & set(value["path"].split("/")), "the path")
        if key == "deletedFile":
            return None
        if key == "lfsFile":
            require(len(self.objects.get(value["oid"], b"")) == value["size"] > 0, "not in LFS")
            return File(self.objects[value["oid"]], True)
        require(key == "file" and value["encoding"] == "base64", "an unknown line")
        data = base64.b64decode(value["content"], validate=True)
        require(not data or not value["path"].endswith(LFS_ENDINGS), "this belongs in LFS")
        return File(data, False)


def front_matter(text):
    found = re.match(r"---\n(.*?)\n---\n", text, re.DOTALL)
    return yaml.safe_load(found[1]) if found else {}
