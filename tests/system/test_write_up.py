"""From Python, on real standing agents: a site's approvals, and `compare` and `report` of jobs by id."""

import pytest

import gradmesh
from federation import Standing, hospitals, until


@pytest.mark.processes
def test_approved_jobs_are_compared_and_reported_by_id(tmp_path):
    with Standing(tmp_path) as federation:
        for name, file in hospitals().items():
            federation.add(name, file, *["--approve"] * (name == "va"))
        until(lambda: len(federation.states()) == 4)
        state = federation.state("va")

        def held(client, formula):
            job = client.submit(agents=4, formula=formula, positive="1,2,3,4")
            until(lambda: f"job {job} of alice waits" in federation.log("va"), what="va to hold the job")
            assert [each["job"] for each in gradmesh.approvals(state)["waiting"]] == [job]
            return job

        with gradmesh.Client(federation.pki / "alice.pem", federation.address) as client:
            jobs = []
            for formula in ("num ~ age", "num ~ age + sex"):
                jobs.append(held(client, formula))
                assert gradmesh.approvals(state, approve=jobs[-1]) == {"job": jobs[-1], "status": "approved"}
            comparison = client.compare(jobs[0], client.result(jobs[1]))
            assert (comparison.rows, comparison.df) == (920, 1)
            page = client.report(*jobs, comparison, out=tmp_path / "page.html").read_text(encoding="utf-8")
            assert all(f"job {job}" in page for job in jobs)

            job = held(client, "num ~ sex")
            with pytest.raises(gradmesh.InputError, match="give `approve` or `deny`, not both"):
                gradmesh.approvals(state, approve=job, deny=job)
            gradmesh.approvals(state, deny=job, reason="leave out sex")
            with pytest.raises(gradmesh.GradmeshError, match="leave out sex"):
                client.result(job)
