"""The part of the Hugging Face hub's API that huggingface_hub and datasets use to stream a data set."""

import hashlib
import json
import re
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT, PAGE = "1" * 40, 2


def hub(name, files):
    """An answer for `serving`, for one data set. Listings come in pages, linked by a header."""
    folders = {
        path.rsplit("/", depth)[0] for path in files for depth in range(1, path.count("/") + 1)
    }

    def entry(path):
        if path in folders:
            return {"type": "directory", "path": path, "oid": COMMIT}
        return {"type": "file", "path": path, "size": len(files[path]), "oid": COMMIT}

    def answer(request):
        url = urlsplit(request.path)
        path, query = unquote(url.path), parse_qs(url.query)
        if re.fullmatch(rf"/api/datasets/{name}(/revision/\w+)?", path):
            return 200, {"id": name, "sha": COMMIT, "siblings": [{"rfilename": f} for f in files]}
        if re.fullmatch(rf"/api/datasets/{name}/paths-info/\w+", path):
            text = request.body.decode()
            asked = json.loads(text)["paths"] if text.startswith("{") else parse_qs(text)["paths"]
            asked = [asked] if isinstance(asked, str) else asked
            return 200, [entry(p) for p in asked if p in files or p in folders]
        if match := re.fullmatch(rf"/api/datasets/{name}/tree/\w+/?(.*)", path):
            start, deep = int(query.get("cursor", [0])[0]), query["recursive"][0].lower() == "true"
            inside = re.escape(match[1] + "/" * bool(match[1])) + (".+" if deep else "[^/]+")
            listed = [entry(p) for p in sorted({*files, *folders}) if re.fullmatch(inside, p)]
            following = (
                f"http://{request.headers['Host']}{url.path}?recursive={deep}&cursor={start + PAGE}"
            )
            link = {"Link": f'<{following}>; rel="next"'} if start + PAGE < len(listed) else {}
            if listed:
                return 200, listed[start : start + PAGE], link
        if (match := re.fullmatch(rf"/datasets/{name}/resolve/\w+/(.+)", path)) and match[
            1
        ] in files:
            data = files[match[1]]
            headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(data).hexdigest()}
            if part := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
                return 206, data[int(part[1]) : int(part[2]) + 1], headers
            return 200, data, headers
        return 404, {}, {"X-Error-Code": "EntryNotFound"}

    return answer
