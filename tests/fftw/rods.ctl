; Crossed rods in a cell with three different sides, on a grid of 21 x 14 x 11.
(set! geometry-lattice (make lattice (size 1.5 1 0.75)))
(define rod (make dielectric (epsilon 9)))
(set! geometry (list (make block (center 0 0 0) (size infinity 0.3 0.25) (material rod))
                     (make cylinder (center 0 0 0) (radius 0.2) (height infinity) (material rod))))
(set! k-points (list (vector3 0.5 0.1 0.2)))
(set! resolution 14) (set! num-bands 3) (set! tolerance 1e-10) (set! deterministic? true)
(run)
