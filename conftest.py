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
# These sweep many cases, and take about a second or more each.
LONG_TESTS = {
    "test_a_file_with_a_true_checksum_is_not_trusted_either",
    "test_a_fixed_step_that_swings_is_reported_soon",
    "test_a_method_that_does_not_track_fails_its_claims",
    "test_a_missing_code_stops_the_job_until_it_is_declared",
    "test_a_null_effect_is_found_in_one_run_of_twenty_with_a_confounder_missing",
    "test_a_quick_subset_holds_and_is_drawn",
    "test_a_row_that_carries_a_direction_alone",
    "test_a_slow_fixed_step_is_not_taken_for_a_swing",
    "test_a_sparse_mix_sends_only_its_values_and_indices",
    "test_a_weight_is_as_many_copies_of_the_row",
    "test_a_wide_network_never_holds_all_its_rows_activations",
    "test_an_edit_of_any_field_is_refused",
    "test_an_option_at_its_default_is_never_refused",
    "test_any_scales_and_correlations_converge_to_the_pooled_optimum",
    "test_arrow_never_changes_the_reading",
    "test_auto_never_isolates_a_site",
    "test_both_answer_alike_at_the_ends_of_the_range_and_refuse_alike_past_them",
    "test_breast_cancer_reaches_the_pooled_fit_with_no_step",
    "test_by_default_no_site_rebuilds_anyone",
    "test_checks_are_counted_and_cost_under_a_tenth_of_the_training",
    "test_each_fault_of_the_network_has_its_own_line",
    "test_each_matrix_and_turn_gets_its_own_weighted_sum",
    "test_every_option_changes_the_result_or_is_refused",
    "test_ignoring_the_shards_sizes_is_harmless_on_equal_shards",
    "test_large_graphs_agree_with_dense_algebra",
    "test_memory_is_bounded_in_jobs_and_in_links",
    "test_no_error_in_the_core_spells_a_job_option",
    "test_no_false_alarm_stops_a_fit",
    "test_no_job_starves_and_no_site_is_crowded_under_a_stream_of_newcomers",
    "test_no_row_dominates_a_total",
    "test_on_a_complete_graph_it_is_pytorchs_optimizer_on_the_pooled_gradient",
    "test_only_nested_models_are_tested",
    "test_past_the_hessian_limit_converged_is_still_right",
    "test_random_jobs_converge_untuned_and_seldom_back_off",
    "test_resuming_from_any_check_gives_the_same_bits",
    "test_silent_callers_cannot_shut_others_out",
    "test_sparse_counts_beside_a_level_called_total_lose_no_row",
    "test_stalled_readers_are_few_and_are_dropped",
    "test_the_automatic_step_is_as_good_as_a_tuned_one_and_near_scikit_learn",
    "test_the_automatic_step_is_near_the_best_fixed_one",
    "test_the_control_fails_the_claims_that_it_is_aimed_at",
    "test_the_meter_counts_what_is_sent_and_the_bits_do_not_follow_the_masks",
    "test_the_real_method_passes",
    "test_the_recorded_options_repeat_the_fit",
    "test_the_verdict_and_the_columns_agree_with_a_linear_program",
    "test_unequal_censoring_and_heavy_ties_do_not_bias_the_test",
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
