# Writes table.csv and spans.csv: random formulas, and what R's model.matrix makes of them.
# Run it in this folder, with `Rscript spans.R [seed] [count]`. The files are from R 4.5.3.
# A span is recorded as its rank, and the sum of squares that it leaves of the random column y.
given <- as.integer(commandArgs(TRUE))
set.seed(if (length(given)) given[1] else 1)
count <- if (length(given) > 1) given[2] else 600

table <- expand.grid(a = c("p", "q", "r"), b = c("u", "v"), f = c(FALSE, TRUE), k = rep(1:2, 5))
for (name in c("x", "z", "y")) table[[name]] <- round(runif(nrow(table), 1, 4), 2)
write.csv(table, "table.csv", row.names = FALSE, quote = FALSE)

atoms <- c(
  x = 6, z = 5, a = 6, b = 5, f = 5, k = 1, `.` = 0.7, `factor(k)` = 1, `factor(a)` = 0.5,
  `log(x)` = 1, `I(z^2)` = 1, `poly(z, 2)` = 0.7, `I(f)` = 0.3, `I(f * x)` = 0.3, `scale(x)` = 0.3
)
signs <- c(` + ` = 5, `:` = 5, `*` = 3, `/` = 1.5, ` - ` = 1.5, ` %in% ` = 1)
one_of <- function(weights) sample(names(weights), 1, prob = weights)
expression <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) return(one_of(atoms))
  sign <- one_of(signs)
  text <- paste0(expression(depth - 1), sign, expression(depth - 1))
  if (runif(1) < 0.08) text <- sprintf(sample(c("0 + %s", "%s - 1", "1 + %s", "-1 + %s", "%s - 0"), 1), text)
  if (runif(1) < 0.6) return(text)
  sprintf(sample(c("(%s)", "(%s)^2", "(%s)^3", "(-%s)"), 1, prob = c(20, 2, 0.5, 0.3)), text)
}
spans <- NULL
while (NROW(spans) < count) {
  right <- paste(replicate(sample(3, 1), expression(sample(2, 1))), collapse = " + ")
  if (runif(1) < 0.25) right <- paste("0 +", right)
  matrix <- model.matrix(as.formula(paste("y ~", right)), table)
  if (ncol(matrix) > 60 || right %in% spans$right) next
  found <- qr(matrix, tol = 1e-9)
  squares <- signif(sum(qr.resid(found, table$y)^2), 9)
  spans <- rbind(spans, data.frame(right, columns = ncol(matrix), rank = found$rank, squares))
}
write.csv(spans, "spans.csv", row.names = FALSE)
