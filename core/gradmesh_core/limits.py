"""Stated limits. Input past one is refused before any training."""

AGENTS = 1_024
SIMULATED_NODES = 100_000
LINKS = 2_000_000  # in one graph: a complete graph on 2,000 nodes, or an exponential one on 100,000
GRAPHS = 1_000  # in a list that the iterations go through
CHANGING_ARCS = 25_000  # with the nodes, in all the graphs of a changing network: each agent gets them all
GRAPH_BYTES = 64 * 2**20  # in a file of links or weights
NAMED_COLUMNS = 20_000  # in a CSV, Parquet or Excel file, or a data frame
MATRIX_COLUMNS = 20_000_000  # in a LIBSVM or NumPy file, or an array
LINE_CHARACTERS = 2_000_000  # in a line of a CSV file
LIBSVM_LINE_CHARACTERS = 20_000_000
PACKING_RATIO = 500  # of a compressed file's content to its size, once that passes its limit below
UNPACKED_TEXT_BYTES = 8_000_000  # in a gzip file or a workbook
UNPACKED_ARRAY_BYTES = 200_000_000  # in an .npz file, or the text of a Parquet file
UNPACKED_CELLS = 20_000_000  # in a Parquet, SAS, SPSS or Stata file
SPARSE_SHEET_CELLS = 2_000_000  # in the rectangle round a sheet's cells, if under 1% of it is filled
LEVELS = 10_000  # named levels of one categorical column
EXPRESSION_CHARACTERS = 20_000  # in the text of a formula, a condition or a definition
EXPRESSION_PARTS = 5_000  # columns, numbers, labels and operations in one option's trees
EXPRESSION_DEPTH = 100
DEGREE = 10  # of a polynomial or a spline
SPLINE_COLUMNS = 30
TERMS = 500  # of a formula, once its products are multiplied out
CLASSES = 1_000
PARAMETERS = 50_000_000
HESSIAN_PARAMETERS = 4_000  # for `newton`, standard errors and the search for aliased columns
COVARIANCE_PARAMETERS = 500  # past which the covariance is neither sent nor stored: it grows as their square
