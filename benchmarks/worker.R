# Runs one R contender, in the folder that runner.py prepared. worker.py is its twin, and
# exchange.py describes the files.

load_value <- function(folder, entry) {
  if ("value" %in% names(entry)) return(entry$value)
  if ("indptr" %in% names(entry)) {
    part <- function(name) load_value(folder, entry[[name]])
    return(Matrix::sparseMatrix(
      i = part("indices"), p = part("indptr"), x = part("data"), dims = entry$shape, index1 = FALSE
    ))
  }
  what <- if (substr(entry$dtype, 2, 2) == "f") "double" else "integer"
  size <- as.integer(substring(entry$dtype, 3))
  flat <- readBin(file.path(folder, entry$file), what, prod(entry$shape), size)
  if (length(entry$shape) == 1) return(flat)
  dim(flat) <- if (entry$order == "F") entry$shape else rev(entry$shape)
  if (entry$order == "F") flat else aperm(flat)
}

store_value <- function(value, name) {
  if (inherits(value, "Matrix")) value <- as.matrix(value)
  if (is.null(dim(value)) && length(value) == 1) return(list(value = unname(value)))
  writeBin(as.double(value), file.path("output", name))
  shape <- if (is.null(dim(value))) length(value) else dim(value)
  list(file = name, dtype = "<f8", shape = I(shape), order = "F")
}

write_json <- function(value, path) {
  jsonlite::write_json(value, path, auto_unbox = TRUE, digits = I(17))
}

megabytes <- function(field) {
  line <- grep(field, readLines("/proc/self/status"), value = TRUE)
  as.numeric(gsub("\\D", "", line)) * 1024 / 1e6
}

timed <- function(call) {
  file.create("started")
  start <- Sys.time()
  force(call)
  seconds <<- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  peaks <<- c(peaks, megabytes("VmHWM"))
  invisible(call)
}

bind <- function(code, folder, options) {
  entries <- jsonlite::fromJSON(file.path(folder, "values.json"))
  used <- entries[names(entries) %in% all.vars(code)]
  values <- modifyList(lapply(used, load_value, folder = folder), options)
  function() eval(code, list2env(values, parent = globalenv()))
}

seconds <- peaks <- NULL
local({
  task <- jsonlite::fromJSON("task.json")
  code <- parse("code")
  bind(code, task$warm_up, task$options)()
  seconds <<- peaks <<- NULL
  resident <- megabytes("VmRSS")

  call <- bind(code, task$data, task$options)
  output <- call()
  dir.create("output")
  entries <- Map(store_value, output, names(output))
  write_json(setNames(entries, as.character(names(output))), "output/values.json")
  stopifnot("a snippet calls timed() once" = length(seconds) == 1)
  while (length(seconds) < task$repeats && sum(seconds) < task$repeat_seconds) call()
  figures <- list(seconds = min(seconds), `peak MB` = peaks[1], `added MB` = peaks[1] - resident)
  write_json(figures, "figures.json")
})
