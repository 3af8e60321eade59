"""The quick tier, `pytest --quick`: the tests and doctests that start no process, but for the longest.

A test that starts one has the marker `processes`, or is in one of the first two lists below.
"""

import _posixsubprocess
import importlib.util
import sys

import pytest

# A new test in one of these folders and files is left out of the quick tier.
PATHS_WITH_PROCESSES = [
    "tests/agent/test_frames.py",
    "tests/deploy",
    "tests/gradmesh/test_doctor.py",
    "tests/gradmesh/test_fit.py",
    "tests/gradmesh/test_sweep.py",
    "tests/gradmesh/test_torch.py",
    "tests/gradmesh/test_torch_training.py",
    "tests/orchestrator/test_dashboard.py",
    "tests/system",
]
TESTS_WITH_PROCESSES = {
    "test_a_bad_cell_is_never_shown_as_another_sites",
    "test_a_fault_over_grpc_reads_the_same_and_leaves_no_process",
    "test_a_notebook_fits_with_a_method_from_a_cell",
    "test_a_script_with_no_guard_fits_again_after_ctrl_c",
    "test_an_earlier_releases_state_gives_its_results_and_finishes_its_job",
    "test_bad_input_names_the_site_and_the_cause",
    "test_check_estimator_passes_with_nothing_skipped",
    "test_help_and_import_load_no_heavy_library",
    "test_help_loads_nothing_heavy",
    "test_no_service_loads_http_until_it_is_asked_to",
    "test_openssl_agrees_that_the_chain_is_sound",
    "test_python_and_the_command_line_give_the_same_bits",
    "test_quiet_keeps_grpcs_own_log_from_users",
    "test_readers_import_only_what_they_need",
    "test_standing_agents_run_only_their_own_plugins_for_a_client",
    "test_the_default_over_grpc_is_a_scaler_and_then_logistic_regression",
    "test_the_regressor_is_scikit_learns",
    "test_threads_and_a_running_loop_fit_at_once",
}
# These sweep many cases, and take a second or more each.
LONG_TESTS = {
    "test_a_missing_code_stops_the_job_until_it_is_declared",
    "test_a_null_effect_is_found_in_one_run_of_twenty_with_a_confounder_missing",
    "test_a_quick_subset_holds_and_is_drawn",
    "test_a_slow_fixed_step_is_not_taken_for_a_swing",
    "test_a_wide_network_never_holds_all_its_rows_activations",
    "test_by_default_no_site_rebuilds_anyone",
    "test_arrow_never_changes_the_reading",
    "test_each_fault_of_the_network_has_its_own_line",
    "test_every_option_changes_the_result_or_is_refused",
    "test_memory_is_bounded_in_jobs_and_in_links",
    "test_no_false_alarm_stops_a_fit",
    "test_past_the_hessian_limit_converged_is_still_right",
    "test_random_jobs_converge_untuned_and_seldom_back_off",
    "test_sparse_counts_beside_a_level_called_total_lose_no_row",
    "test_stalled_readers_are_few_and_are_dropped",
    "test_the_automatic_step_is_as_good_as_a_tuned_one_and_near_scikit_learn",
    "test_the_automatic_step_is_near_the_best_fixed_one",
    "test_the_meter_counts_what_is_sent_and_the_bits_do_not_follow_the_masks",
    "test_the_verdict_and_the_columns_agree_with_a_linear_program",
}
# On first use, Matplotlib runs fc-list to find fonts and joblib runs lscpu to count cores.
LIBRARY_PROBES = {"fc-list", "lscpu", "sysctl"}

collect_ignore = ["tests/helpers", "tests/stored"]
if importlib.util.find_spec("torch") is None:
    collect_ignore.append("gradmesh/torch")  # looking for its doctests would import it


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the short tests that start no process")


def pytest_ignore_collect(collection_path, config):
    if config.option.quick and any(collection_path == config.rootpath / p for p in PATHS_WITH_PROCESSES):
        return True
    return None


def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
        items[:] = [item for item in items if not is_left_out(item)]


def is_left_out(item):
    return (
        item.get_closest_marker("processes")
        or item.name.partition("[")[0] in TESTS_WITH_PROCESSES | LONG_TESTS
    )


@pytest.fixture(scope="session", autouse=True)
def started_processes(pytestconfig):
    """In the quick tier, a list that gains an item whenever a process is started."""
    started = []
    fork_exec = _posixsubprocess.fork_exec

    def audit(event, arguments):
        if event in ("subprocess.Popen", "os.posix_spawn", "os.system"):
            if str(arguments[0]) not in LIBRARY_PROBES:
                started.append(str(arguments[0]))
        elif event in ("os.fork", "os.forkpty"):
            started.append("a fork")

    def recorded_fork_exec(*arguments):
        started.append("a worker")
        return fork_exec(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.option.quick:
            sys.addaudithook(audit)
            # multiprocessing and joblib call this directly, which raises no audit event.
            patch.setattr(_posixsubprocess, "fork_exec", recorded_fork_exec)
        yield started


@pytest.fixture(autouse=True)
def no_process_in_the_quick_tier(started_processes):
    """It fails afterwards, because an exception in a pool's own thread would leave the test waiting."""
    yield
    if started_processes:
        first = started_processes[0]
        started_processes.clear()
        pytest.fail(f"this test started a process ({first}); mark it @pytest.mark.processes", pytrace=False)
